<!-- A 1:10 car of 3 kg with four-wheel drive. Its origin is on the floor, between the axles. -->
<mujoco model="rc_car_rl">
  <compiler angle="radian"/>
  <option timestep="0.002" integrator="implicitfast"/>
  <statistic extent="1" center="0 0 0"/>
  <visual>
    <headlight active="0"/>
    <quality offsamples="0" shadowsize="0"/>
  </visual>

  <default>
    <!-- The camera draws group 0, and the lidar sees group 0. Solid things are in group 3. -->
    <geom group="3" contype="1" conaffinity="0"/>
    <default class="shell">
      <geom type="box" priority="1" friction="0.25" solref="0.025 0.25"/>
    </default>
    <default class="tyre">
      <geom type="ellipsoid" size="0.05 0.025 0.05" mass="0.08" priority="2" friction="1.25"
            solref="0.01 1"/>
      <joint axis="0 1 0" armature="0.0003" damping="0.0002"/>
    </default>
    <default class="spring">
      <joint type="slide" axis="0 0 1" range="-0.02 0.02" stiffness="600" springref="-0.011"
             damping="18"/>
    </default>
    <default class="kingpin">
      <joint axis="0 0 1" range="-1.2 1.2" armature="0.0005"/>
      <position kp="8" kv="0.1" forcerange="-1.5 1.5"/>
    </default>
  </default>

  <worldbody>
    <geom name="floor" type="plane" size="0 0 1" contype="0" conaffinity="1"/>
    <body name="obstacles"/>
    <body name="car">
      <freejoint/>
      <!-- The computer, the camera and the lidar on its deck make it top-heavy. -->
      <inertial pos="0 0 0.11" mass="2.6" diaginertia="0.016 0.045 0.055"/>
      <geom name="shell" class="shell" pos="0 0 0.055" size="0.25 0.14 0.02"/>
      <geom name="cabin" class="shell" pos="0 0 0.125" size="0.13 0.07 0.05"/>
      <site name="imu" pos="0 0 0.09"/>

      <body pos="0.165 0.115 0.05">
        <inertial pos="0 0 0" mass="0.04" diaginertia="1e-5 1e-5 1e-5"/>
        <joint class="spring"/>
        <joint name="steer_left" class="kingpin"/>
        <body><joint name="front_left" class="tyre"/><geom class="tyre"/></body>
      </body>
      <body pos="0.165 -0.115 0.05">
        <inertial pos="0 0 0" mass="0.04" diaginertia="1e-5 1e-5 1e-5"/>
        <joint class="spring"/>
        <joint name="steer_right" class="kingpin"/>
        <body><joint name="front_right" class="tyre"/><geom class="tyre"/></body>
      </body>
      <body pos="-0.165 0.115 0.05">
        <joint class="spring"/>
        <joint name="rear_left" class="tyre"/>
        <geom class="tyre"/>
      </body>
      <body pos="-0.165 -0.115 0.05">
        <joint class="spring"/>
        <joint name="rear_right" class="tyre"/>
        <geom class="tyre"/>
      </body>
    </body>
  </worldbody>

  <tendon>
    <!-- With open differentials, the motor turns with the mean of the wheels: here in metres. -->
    <fixed name="shaft">
      <joint joint="front_left" coef="0.0125"/>
      <joint joint="front_right" coef="0.0125"/>
      <joint joint="rear_left" coef="0.0125"/>
      <joint joint="rear_right" coef="0.0125"/>
    </fixed>
  </tendon>

  <actuator>
    <position joint="steer_left" class="kingpin"/>
    <position joint="steer_right" class="kingpin"/>
    <velocity tendon="shaft" kv="60" forcerange="-50 50"/>
  </actuator>

  <sensor>
    <accelerometer site="imu"/>
    <gyro site="imu"/>
    <contact subtree1="car" body2="obstacles" data="found"/>
  </sensor>
</mujoco>
