<launch>
  <!-- The gamepad and the camera of a car that has no ROS drivers of its own. Nothing here moves it. -->
  <arg name="joy" default="true" description="Whether to start joy_node."/>
  <arg name="camera" default="none" description="The camera driver to start: camera_ros on a Raspberry Pi, or gscam on a Jetson.">
    <choice value="none"/>
    <choice value="camera_ros"/>
    <choice value="gscam"/>
  </arg>
  <arg name="car_namespace" default="/" description="The car's namespace."/>
  <arg name="joy_topic" default="joy" description="The gamepad's topic."/>

  <node pkg="joy" exec="joy_node" namespace="$(var car_namespace)" output="screen" if="$(var joy)">
    <remap from="joy" to="$(var joy_topic)"/>
  </node>
  <!-- At 640 by 480, a Camera Module 2 would crop away most of its view. -->
  <node pkg="camera_ros" exec="camera_node" namespace="$(var car_namespace)" output="screen" if="$(eval &quot;'$(var camera)' == 'camera_ros'&quot;)">
    <param name="width" value="800"/>
    <param name="height" value="600"/>
  </node>
  <node pkg="gscam" exec="gscam_node" namespace="$(var car_namespace)" output="screen" if="$(eval &quot;'$(var camera)' == 'gscam'&quot;)">
    <param name="gscam_config" value="nvarguscamerasrc ! video/x-raw(memory:NVMM),width=1640,height=1232,framerate=30/1 ! nvvidconv ! video/x-raw,width=640,height=480,format=I420 ! jpegenc" type="str"/>
    <param name="image_encoding" value="jpeg"/>
    <param name="sync_sink" value="false"/>
  </node>
</launch>
